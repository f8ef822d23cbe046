"""Whether two outputs say the same, apart from volatile text such as times and addresses."""
