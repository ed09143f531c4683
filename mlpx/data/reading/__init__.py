"""From a file as people save it to typed columns.

`text` and `grid` find the cells, `numbers`, `dates` and `labels` parse them, and `columns` gathers them.
`training` decides what each column is, helped by `roles` and `target`; `further` applies that to other files.
"""
