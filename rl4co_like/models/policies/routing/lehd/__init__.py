"""LEHD (Luo et al., 2023): a heavy decoder, the pieces of solutions that it learns on, and its policy."""
