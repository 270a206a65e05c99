"""The belief-integrity corpus: can a low source change what a store believes?"""
