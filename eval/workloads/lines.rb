# Splits lines into words, and keeps some of each in a bounded table.
rng = Random.new(1)
kept = {}
count = 0
300_000.times do |i|
  line = "line #{i} " * (5 + i % 30)
  words = line.split.first(12)
  count += words.size
  kept[rng.rand(40_000)] = [line.upcase, words]
end
puts "#{count} #{kept.size}"
