"""The steps of a release that are not a build."""
