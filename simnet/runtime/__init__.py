"""What everything else stands on: compiling, random numbers, threads, files and line styles."""
