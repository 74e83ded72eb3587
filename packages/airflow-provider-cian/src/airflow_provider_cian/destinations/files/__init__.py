"""One file for each cabinet and day, on a disk or in object storage.

It imports no other destination. The others borrow its ``Folder`` and its CSV writer.
"""
