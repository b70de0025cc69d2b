package properties

import (
	"errors"
	"math"
	"regexp"
	"strings"
)

// TriggerMode says what a write does to the caches and summaries built on it.
type TriggerMode string

// The trigger modes.
const (
	TriggersReload TriggerMode = "reload"
	TriggersDefer  TriggerMode = "defer"
	TriggersOff    TriggerMode = "off"
)

const denodoCacheGroup = "com.denodo.vdb.cache."

// The properties of the cache.
var (
	CacheDataSource = declare(qualifiedName(), Declaration{
		Key: denodoCacheGroup + "jdbc.serverCacheDataSource", Default: "embedded",
		Help: "The data source that holds the caches of databases that name none.",
	})
	CacheTimeToLive = declare(number(-1, math.MaxInt32), Declaration{
		Key: denodoCacheGroup + "timeToLiveInSecs", Default: "3600",
		Help: "Seconds that cached rows stay valid, where neither the view nor its database says. -1 and 0 are for ever. " +
			"Full caches expire by it only once it is set.",
	})
	CacheTriggers = declare(oneOf(TriggersReload, TriggersDefer, TriggersOff), Declaration{
		Key: ownGroup + "cache.triggers", Default: string(TriggersReload), Alias: "cache_triggers",
		Help: "What a write does to the caches and summaries built on it: reload them, " +
			"leave that to their next reader or the server, or nothing.",
	})
	CacheParallelReloads = declare(number(1, 64), Declaration{
		Key: ownGroup + "cache.parallelReloads", Default: "4",
		Help: "Triggered reloads of one statement that run at once.",
	})
	CacheRefreshOverlap = declare(duration(), Declaration{
		Key: ownGroup + "cache.refreshOverlap", Default: "1m", Alias: "cache_refresh_overlap", AnyUser: true,
		Help: "How long before the start of the last load @LAST_REFRESH_DATE lies. " +
			"It must cover the source's longest transaction and its clock's lag. While it is not set, 12 hours are added.",
	})
	CachePartialEntries = declare(number(1, 10_000), Declaration{
		Key: ownGroup + "cache.partialEntries", Default: "100",
		Help: "Conditions that one view's cache keeps rows for. The oldest make room.",
	})
)

// qualifiedName reads [database.]name as VQL does. The database may be empty.
func qualifiedName() valueKind[[2]string] {
	const values, part = "a name, or database.name", `("(?:[^"]|"")+"|[\pL\pN_]+)`
	return valueKind[[2]string]{values, func(text string) (name [2]string, _ error) {
		if !strings.ContainsAny(text, `". `) && text != "" {
			return [2]string{"", strings.ToLower(text)}, nil
		}
		match := regexp.MustCompile(`^(?:` + part + `\.)?` + part + `$`).FindStringSubmatch(text)
		if match == nil {
			return name, errors.New("it takes " + values)
		}
		for i, typed := range match[1:] {
			name[i] = strings.ToLower(typed)
			if strings.HasPrefix(typed, `"`) {
				name[i] = strings.ReplaceAll(typed[1:len(typed)-1], `""`, `"`)
			}
		}
		return name, nil
	}}
}
