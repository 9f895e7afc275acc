# In characters.
size: 1000
overlap: 50
