"""The parameters and the data of a call, checked and in one form."""
