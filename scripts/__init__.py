"""Set-up and checks behind ./run, ./test and .ci/run."""
