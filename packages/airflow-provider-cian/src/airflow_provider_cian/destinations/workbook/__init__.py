"""An Excel workbook for a marketer: days come from a spool or from PostgreSQL, and become totals and sheets.

It may import ``files`` and ``postgres``. Start at ``sheets``, which alone imports XlsxWriter, an extra.
"""
