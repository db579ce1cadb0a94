---The patterns that parse.grok knows by name. They go by the names and fields that grok users expect.
local OCTET = [[(?:25[0-5]|2[0-4]\d|[01]?\d\d?)]]
local HEXTET = [[[\da-fA-F]{1,4}]]

---@param quote string
---@return string
local function quoted(quote)
  return ([[%s(?:[^%s\\]++|\\.)*+%s]]):format(quote, quote, quote)
end

return {
  WORD = [[\b\w+\b]],
  NOTSPACE = [[\S+]],
  SPACE = [[\s*]],
  DATA = ".*?",
  GREEDYDATA = ".*",
  QUOTEDSTRING = [[(?<!\\)(?:]] .. quoted '"' .. "|" .. quoted "'" .. "|" .. quoted "`" .. ")",
  QS = "%{QUOTEDSTRING}",
  UUID = [[[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}]],
  LOGLEVEL = [[(?i:emerg(?:ency)?|alert|crit(?:ical)?|fatal|severe|err(?:or)?|warn(?:ing)?|notice]]
    .. [[|info(?:rmation)?|debug|trace)]],

  INT = [[[+-]?\d+]],
  POSINT = [[\b[1-9]\d*+\b]],
  NONNEGINT = [[\b\d++\b]],
  NUMBER = "%{BASE10NUM}",
  BASE10NUM = [[(?<![\d.+-])[+-]?+(?:\d++(?:\.\d++)?+|\.\d++)]],
  BASE16NUM = [[(?<![\da-fA-F])[+-]?(?:0x)?[\da-fA-F]+]],
  BASE16FLOAT = [[(?<![\w.])[+-]?(?:0x)?(?:[\da-fA-F]++(?:\.[\da-fA-F]*+)?|\.[\da-fA-F]++)\b]],

  USERNAME = [[[\w.-]+]],
  USER = "%{USERNAME}",
  EMAILLOCALPART = [[[\w!#$%&'*+/=?^`{|}~-][\w!#$%&'*+/=?^`{|}~.-]{0,63}]],
  EMAILADDRESS = "%{EMAILLOCALPART}@%{HOSTNAME}",

  MAC = "%{COMMONMAC}|%{WINDOWSMAC}|%{CISCOMAC}",
  COMMONMAC = [[[\da-fA-F]{2}(?::[\da-fA-F]{2}){5}]],
  WINDOWSMAC = [[[\da-fA-F]{2}(?:-[\da-fA-F]{2}){5}]],
  CISCOMAC = [[[\da-fA-F]{4}(?:\.[\da-fA-F]{4}){2}]],
  IPV4 = ([[(?<!\d)%s(?:\.%s){3}(?!\d)]]):format(OCTET, OCTET),
  -- Eight groups, or fewer around a "::". An IPv4 address may stand for the last two.
  IPV6 = ([[(?=[\da-fA-F]{0,4}:)(?:(?:H:){6}(?:%{IPV4}|H:H)|(?:H(?::H){0,6})?::(?:(?:H:){0,5}%{IPV4}|H(?::H){0,6})?)]]
    .. [[(?![\da-fA-F])(?:%[\w.-]++)?]]):gsub("H", HEXTET),
  IP = "%{IPV4}|%{IPV6}",
  HOSTNAME = [[\b[^\W_][\w-]{0,62}(?:\.[^\W_][\w-]{0,62}){0,126}(?:\.|\b)]],
  IPORHOST = "%{IP}|%{HOSTNAME}",
  HOSTPORT = "%{IPORHOST}:%{POSINT}",

  PATH = "%{UNIXPATH}|%{WINPATH}",
  UNIXPATH = [[/[^\s"'<>|;()\[\]{}]*]],
  WINPATH = [[(?:[A-Za-z]:|\\)\\[^\n?*"<>|]*]],
  TTY = [[/dev/(?:pts/|tty[A-Za-z]*)\d+]],
  URIPROTO = [[[A-Za-z][A-Za-z\d+.-]{1,63}]],
  URIHOST = [[(?:\[%{IPV6}\]|%{IPORHOST})(?::%{POSINT:port})?]],
  URIPATH = [[/[^\s?"<>\\\[\]|]*]],
  URIQUERY = [[[^\s"]*]],
  URIPARAM = [[\?%{URIQUERY}]],
  URIPATHPARAM = "%{URIPATH}%{URIPARAM}?",
  URI = [[%{URIPROTO}://(?:[^\s/@]++@)?%{URIHOST}?%{URIPATH}?%{URIPARAM}?]],

  YEAR = [[\d\d(?:\d\d)?+]],
  MONTH = [[\b(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?]]
    .. [[|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b]],
  MONTHNUM = "1[0-2]|0?[1-9]",
  MONTHNUM2 = "1[0-2]|0[1-9]",
  MONTHDAY = "3[01]|[12][0-9]|0?[1-9]",
  DAY = "(?:Mon|Fri|Sun)(?:day)?|Tue(?:sday)?|Wed(?:nesday)?|Thu(?:rsday)?|Sat(?:urday)?",
  HOUR = [[2[0-3]|[01]?\d]],
  MINUTE = [[[0-5]\d]],
  SECOND = [[(?:60|[0-5]?\d)(?:[.,:]\d+)?]],
  TIME = [[(?<!\d)%{HOUR}:%{MINUTE}:%{SECOND}(?!\d)]],
  TZ = "[A-Z]{1,3}T|UTC",
  ISO8601_TIMEZONE = "Z|[+-]%{HOUR}(?::?%{MINUTE})?",
  ISO8601_SECOND = "%{SECOND}",
  TIMESTAMP_ISO8601 = "%{YEAR}-%{MONTHNUM}-%{MONTHDAY}[T ]%{HOUR}:?%{MINUTE}(?::?%{SECOND})?%{ISO8601_TIMEZONE}?",
  DATE_US = "%{MONTHNUM}[/-]%{MONTHDAY}[/-]%{YEAR}",
  DATE_EU = "%{MONTHDAY}[./-]%{MONTHNUM}[./-]%{YEAR}",
  DATE = "%{DATE_US}|%{DATE_EU}",
  DATESTAMP = "%{DATE}[ -]%{TIME}",
  DATESTAMP_RFC822 = "%{DAY} %{MONTH} %{MONTHDAY} %{YEAR} %{TIME} %{TZ}",
  DATESTAMP_RFC2822 = "%{DAY}, %{MONTHDAY} %{MONTH} %{YEAR} %{TIME} %{ISO8601_TIMEZONE}",
  DATESTAMP_OTHER = "%{DAY} %{MONTH} %{MONTHDAY} %{TIME} %{TZ} %{YEAR}",
  DATESTAMP_EVENTLOG = [[\d{4}%{MONTHNUM2}%{MONTHDAY}%{HOUR}%{MINUTE}%{SECOND}]],
  HTTPDATE = [[%{MONTHDAY}/%{MONTH}/%{YEAR}:%{TIME} [+-]?\d{4}]],
  HTTPDERROR_DATE = "%{DAY} %{MONTH} +%{MONTHDAY} %{TIME} %{YEAR}",
  SYSLOGTIMESTAMP = "%{MONTH} ++%{MONTHDAY} %{TIME}",

  PROG = [=[[^\s\[\]]+]=],
  SYSLOGPROG = [[%{PROG:program}(?:\[%{POSINT:pid}\])?]],
  SYSLOGHOST = "%{IPORHOST}",
  SYSLOGFACILITY = "<%{NONNEGINT:facility}.%{NONNEGINT:priority}>",
  SYSLOGBASE = "%{SYSLOGTIMESTAMP:timestamp} (?:%{SYSLOGFACILITY} )?%{SYSLOGHOST:logsource} %{SYSLOGPROG}:",
  SYSLOGLINE = "(?:%{SYSLOGTIMESTAMP:timestamp}|%{TIMESTAMP_ISO8601:timestamp8601}) %{SYSLOGHOST:logsource}"
    .. "(?: %{SYSLOGPROG}:)? %{GREEDYDATA:message}",

  HTTPDUSER = [[[^\s"]+|""]],
  COMMONAPACHELOG = [[%{IPORHOST:clientip} %{HTTPDUSER:ident} %{HTTPDUSER:auth} \[%{HTTPDATE:timestamp}\] ]]
    .. [["(?:%{WORD:verb} (?<request>\S+)(?: HTTP/%{NUMBER:httpversion})?|(?<rawrequest>(?:[^"\\]++|\\.)*+))" ]]
    .. "(?:%{NUMBER:response}|-) (?:%{NUMBER:bytes}|-)",
  COMBINEDAPACHELOG = "%{COMMONAPACHELOG} %{QS:referrer} %{QS:agent}",
  HTTPD_COMMONLOG = "%{COMMONAPACHELOG}",
  HTTPD_COMBINEDLOG = "%{COMBINEDAPACHELOG}",

  JAVACLASS = [[(?<![\w$])[A-Za-z_$][\w$]*+(?:\.[A-Za-z_$][\w$]*+)*]],
  JAVAMETHOD = [[<(?:cl)?init>|[A-Za-z_$][\w$]*]],
  JAVAFILE = [[[\w$. -]+]],
  JAVALOGMESSAGE = ".*",
  JAVASTACKTRACEPART = [[\s*+at %{JAVACLASS:class}\.%{JAVAMETHOD:method}\(%{JAVAFILE:file}(?::%{INT:line})?\)]],
}
