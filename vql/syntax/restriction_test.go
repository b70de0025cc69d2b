package syntax_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vqload/vqload/vql/syntax"
)

func TestRestrictionsAreKnownWhetherOrNotTheyParse(t *testing.T) {
	const policy, rule = "global security policy", "resource manager rule"
	wren := []syntax.Name{"wren"}
	for text, want := range map[string]syntax.Restriction{
		"CREATE OR REPLACE GLOBAL_SECURITY_POLICY veil ENABLED = TRUE AUDIENCE (ALL)": {Kind: policy, Name: "veil"},
		"create global_security_policies (veil ENABLED = TRUE)":                       {Kind: policy, Name: "veil"},
		`ALTER GLOBAL_SECURITY_POLICIES ("A veil" ENABLED = TRUE)`:                    {Kind: policy, Name: "A veil"},
		"ALTER GLOBAL_SECURITY_POLICY veil ENABLED = ${on} 'never closed":             {Kind: policy, Name: "veil"},
		"CREATE GLOBAL_SECURITY_POLICY":                                               {Kind: policy, Name: "unnamed"},
		"CREATE TAG hush CREATE OR REPLACE GLOBAL_SECURITY_POLICY veil":               {Kind: policy, Name: "veil"},
		"CREATE RESOURCE_MANAGER RULE guests CONDITION true RESOURCE_MANAGER PLAN p":  {Kind: rule, Name: "guests"},
		"ALTER RESOURCE_MANAGER RULE guests CONDITION true":                           {Kind: rule, Name: "guests"},

		"ALTER USER wren GRANT EXECUTE WHEN () THEN 'a = 1' ON d.v":             {Kind: "row restriction", Name: "wren", Users: wren},
		"ALTER USER wren GRANT EXECUTE WHEN ANY (a) THEN 'b' MASKING ON d.v":    {Kind: "row restriction", Name: "wren", Users: wren},
		"CREATE USER wren 'p' GRANT CONNECT, CREATE ON d GRANT READ (a) ON d.v": {Kind: "column privilege", Name: "wren", Users: wren},
		"CREATE USER EXTERNAL wren GRANT EXECUTE ON d.v CUSTOM p":               {Kind: "custom policy", Name: "wren", Users: wren},
		`ALTER USER "${who}" GRANT EXECUTE (a) ON d.v`:                          {Kind: "column privilege", Name: "unnamed"},
		"CREATE ROLE clerks '' GRANT EXECUTE (a) ON d.v":                        {Kind: "column privilege", Name: "clerks"},
		"ALTER DATABASE d GRANT CONNECT TO finch REVOKE EXECUTE TO wren":        {Kind: "revoke on a database", Name: "d", Users: wren},

		"ALTER USER wren GRANT READ (a) ON d.v CREATE GLOBAL_SECURITY_POLICY veil": {Kind: "column privilege", Name: "wren"},
	} {
		assert.Equal(t, &want, parse[*syntax.Restriction](t, text), text)
	}
}

func TestWhatRestrictsNobodyIsNoRestriction(t *testing.T) {
	parse[*syntax.Skipped](t, "CREATE RESOURCE_MANAGER PLAN halt CONDITION true ACTION 'STOP_QUERY_ALWAYS'")
	parse[*syntax.Skipped](t, "DROP GLOBAL_SECURITY_POLICY IF EXISTS veil")
	parse[*syntax.Skipped](t, "CREATE TAG t DESCRIPTION = 'CREATE GLOBAL_SECURITY_POLICY veil'")
	assert.False(t, refusal(t, "ALTER USER wren GRANT ROLE custom GRANT EXECUTE ON custom.masking oops").Unsupported)
	assert.True(t, refusal(t, "CREATE ROLE clerks GRANT EXECUTE ON d").Unsupported)
}

func TestWaive(t *testing.T) {
	assert.Equal(t, &syntax.Waive{Name: "veil", User: "wren"}, parse[*syntax.Waive](t, "WAIVE RESTRICTION veil FOR USER wren"))
	assert.EqualValues(t, "RESTRICTIONS", parse[*syntax.List](t, "LIST RESTRICTIONS").What)
}
