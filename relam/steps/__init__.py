"""The steps that make results: each is one Python call, one command and one line of a study."""
