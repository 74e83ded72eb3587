"""An Excel workbook for a marketer: days wait in a spool, and then become totals and sheets.

It may import ``files``. Only ``sheets`` imports XlsxWriter, which is an extra.
"""
