-- For wrk: each request carries the next token of a file. h2load cannot vary a header.
local requests, next = {}, 0

function init(args)
  local body = io.open(args[2]):read("*a")
  for token in io.lines(args[1]) do
    local headers = { ["Content-Type"] = "application/json", Authorization = "Bearer " .. token }
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  next = next % #requests + 1
  return requests[next]
end

function done(summary)
  local errors = summary.errors
  print("result", summary.requests, errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
