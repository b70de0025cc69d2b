package properties

// VisibleOnly accepts that a database hides a part of a table from the login.
var VisibleOnly = declare(boolean(), Declaration{
	Key: ownGroup + "visibleOnly", Default: "false", Alias: "visible_only", AnyUser: true,
	Help: "Copies or replaces a table although row policies or grants may hide rows, columns or foreign keys from the login.",
})
