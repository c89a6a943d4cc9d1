"""Takes built files to their users: the index, uploads, the release and its containers."""
