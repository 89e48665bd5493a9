"""Hand-tuned stand-ins for torch's own operations, each tested against the plain one.

One belongs here only if it saves a tenth of some model's epoch, or bounds the memory.
"""
