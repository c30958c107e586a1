-- For wrk: posts the files 0 to COUNT - 1 of FOLDER in turn, and prints one line of JSON.
local requests, sent = {}, 0

function init(args)
  local folder, count = args[1], tonumber(args[2])
  for n = 1, count do
    local file = assert(io.open(folder .. "/" .. (n - 1), "rb"))
    requests[n] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "median_ms": %f, "p99_ms": %f, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
