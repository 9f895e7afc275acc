# In characters.
size: 500
overlap: 50
