"""The live views. Python keeps the state and draws it; `script/` shows it and reports clicks."""
