"""What a report says of its run: the answer, the assumptions, the methods and the references."""
