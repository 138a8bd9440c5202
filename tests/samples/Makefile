report:
	@ai -n report
