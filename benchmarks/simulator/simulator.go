// Package simulator drives real pools against simulated backends, in virtual time. That
// needs testing/synctest, so all but its results are in its tests:
//
//	go test ./simulator -cpu 1 -run EveryScenario -v -seeds 5 [-who REGEXP] [-where REGEXP] [-out FILE]
package simulator

// A Result is how one contender did in one scenario.
type Result struct {
	Contender, Scenario string

	// Share is the work of the calls that met their deadline, over the lesser of the work
	// offered and the backend's peak.
	Share float64
	// Lost is the part of the accepted tasks that did not succeed in time.
	Lost float64
	// Quiet is the part of its requests that the worst-served quiet tenant had answered in
	// time, if the scenario has tenants.
	Quiet      float64
	HasTenants bool
	// InTime and Possible are the two terms of Share, for each second.
	InTime, Possible []float64
}
