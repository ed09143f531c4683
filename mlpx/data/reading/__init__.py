"""From a table as people save it to typed columns.

Find the cells       grid, helped by text, workbook, frames and header
Find the data        tidy, totals
Parse the cells      columns and parser, helped by numbers, units, dates and labels
Decide what it is    training, helped by choices, target, amounts, inputs, roles, relations, order and leaks
Read another table   new_rows, which `seen` holds to what training saw
"""
