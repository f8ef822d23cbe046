"""Whether two outputs say the same, apart from noise such as times and addresses."""
