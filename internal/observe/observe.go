// Package observe lets this project's other modules hear that a promise's
// future has an observer who may not hold it, with no addition to the API.
// Until then, a promise that nobody holds need never be completed.
//
// An older contrib module may be built with a newer root, so what this package
// exports stays.
package observe

// A Hook is embedded in a promise. It has no exported method for the promise
// to inherit.
type Hook struct{ observed func() }

func (h *Hook) hook() *Hook { return h }

// Notify arranges for f to be called at each call of the future's Done or
// OnDone. It must be called before the future is shared.
func Notify(promise interface{ hook() *Hook }, f func()) { promise.hook().observed = f }

// Report calls the function that was given to Notify, if there is one.
func Report(promise interface{ hook() *Hook }) {
	if f := promise.hook().observed; f != nil {
		f()
	}
}
