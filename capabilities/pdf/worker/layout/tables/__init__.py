"""Tables. Three things can say where one is, and one procedure finds its grid.

Where: its tags (`tagged`), its rules and shades (`frames`), or lines whose words stand in columns
(`aligned`). `extent` adds the header and the rows that lie just outside. `totals` first sets
aside an invoice's totals and the table beside them.

The grid, in `grid`: words become `pieces`; rules, tags and white space together give `columns`;
`header` and `rows` stack the pieces into cells. `checks` holds the result against its words. A
table that fails is given up, and its lines stay text.

A "piece" is the text of one cell on one line, and a "tier" is the pieces that share a baseline. A
"wall" is a rule that runs down. An "amount" is a number, or what a table has in place of one.
"""
