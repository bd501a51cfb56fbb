" Generates a long text, edits it with undo on, and prints its digest.
call setline(1, map(range(30000), {_, n -> printf('%d line of words %x', n * 7919 % 30011, n)}))
%s/\v(\d+) (line) of (\w+)/\3 \2 \1/
g/7$/d
sort u
call writefile([line('$') .. ' ' .. sha256(join(getline(1, '$')))], 'result')
qa!
