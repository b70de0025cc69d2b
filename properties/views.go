package properties

// MaxViewDepth bounds the work of defining a view, which checks all views beneath it.
var MaxViewDepth = declare(number(1, 10_000), Declaration{
	Key: ownGroup + "limit.viewDepth", Default: "100",
	Help: "The most levels of derived views that a new view may be built on.",
})
