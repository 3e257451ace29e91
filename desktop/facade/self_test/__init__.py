"""`casekey doctor --self-test`: tests of this computer's components against the sample, in temporary directories."""
