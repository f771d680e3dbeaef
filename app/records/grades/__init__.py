"""What clinicians say: reviews, blind grades and an archive's grades."""
