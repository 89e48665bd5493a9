"""What has run, and all that follows from it.

Runs append `facts` to the `log`. `state.derive` is pure, and alone decides which results are
current, what the gate says, who is the champion and what `clean` keeps.
"""
