"""Can a language model's confidence be trusted once it retrieves, and when should it retrieve at all?"""
