"""The notebook: magics, and what a cell shows.

`commands` has the `%agent` commands, and `views` draws a cell as HTML, with the footer's text in
`markup`. `widgets` has the live controls, whose buttons and labels are in `script/`. Stop is in
`card.js`.
"""
