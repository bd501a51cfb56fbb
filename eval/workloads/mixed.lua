-- Trees, strings, closures, sorting and arithmetic, with a table that lives throughout.
local function build(depth)
  if depth == 0 then return {} end
  return { build(depth - 1), build(depth - 1) }
end
local function count(tree)
  return tree[1] and 1 + count(tree[1]) + count(tree[2]) or 1
end
local kept, total = build(16), 0
for round = 1, 4 do
  for _ = 1, 16 do total = total + count(build(11)) end
  local words, seen = {}, {}
  for i = 1, 15000 do words[i] = string.format("w%d-%x", i * 7919 % 10007, round) end
  table.sort(words, function(a, b) return a > b end)
  for word in table.concat(words, " "):gmatch("%w+") do seen[word] = (seen[word] or 0) + 1 end
  for word, times in pairs(seen) do
    local weigh = function() return #word:upper() * times end
    total = total + weigh()
  end
  local sieve = {}
  for i = 2, 200000 do sieve[i] = true end
  for i = 2, 447 do
    if sieve[i] then for j = i * i, 200000, i do sieve[j] = false end end
  end
  for i = 2, 200000 do if sieve[i] then total = total + i % 7 end end
end
print(total, count(kept))
