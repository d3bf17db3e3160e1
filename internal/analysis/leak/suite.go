package leak

// A test runner keeps results, names and transformed modules for every file. That grows by the file just as a leak
// does, and is neither the program's doing nor what fills a heap.

// suiteBytes is the least gain that counts if it keeps no test file whole.
const suiteBytes = 1 << 20

// countRealms notes how many global scopes each growth keeps. Jest gives one to each test file.
func (c *Comparison) countRealms() {
	for _, n := range c.heap.paths.Order() {
		if owner := c.owner[c.pathOf(n)]; owner > 0 && c.heap.Graph.IsRealm(n) {
			c.Growths[owner-1].Realms++
		}
	}
}

// weighSuite dismisses what the runner keeps, unless that is whole test files or much of what they made.
func (j *judgement) weighSuite(c *candidate, _ window) {
	keepsFiles := c.Realms >= minGain
	keepsOwnObjects := c.lead.isOwn() && c.bytes >= suiteBytes
	switch {
	case !j.isSuite:
	case keepsFiles:
		c.remark = &Reason{Code: KeepsTestFiles, Amount: float64(c.Realms)}
	case !keepsOwnObjects:
		c.dismissed = &Reason{Code: TestRecords}
	}
}
