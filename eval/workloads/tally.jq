# Regroups records, sends them through text and back, and tallies their tags.
(group_by(.tags[0]) | map({ tag: .[0].tags[0], far: (map(.place.x + .place.y) | max) })),
(tojson | fromjson | sort_by(.name) | map(.name[:3]) | unique | length),
(reduce (.[] | .tags[]) as $tag ({}; .[$tag] += 1))
