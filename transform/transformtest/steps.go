package transformtest

const UnwrapStep = "ExtractNewRecordState"

const (
	RouteByDayStep  = "TimestampRouter; timestamp.field=at"
	RouteByZoneStep = "TimestampRouter; timezone.field=zone; topic.format=${topic}.${timezone}"
)

const ConvertToDenverStep = "TimezoneConverter; converted.timezone=America/Denver"
