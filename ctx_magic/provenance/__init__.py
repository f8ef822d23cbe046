"""What the journal's traces say of files and variables: inputs, owners, versions and changes.

Everything here is a pure fold over traces, and gives typed answers. Callers pass in what they find
on the disk or in the kernel. A file's state is its hash, `size:mtime`, or "" if there is no file.
"""
