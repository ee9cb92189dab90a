"""How outcomes depart from the scores: the one engine under the verdict, the groups and the remedies."""
