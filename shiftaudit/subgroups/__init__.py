"""Who is hurt: the groups whose outcomes departed from their scores."""
