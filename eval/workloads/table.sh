# Rewrites the strings of an associative array. The names are short because bash copies each word.
declare -A t
n=0
for ((i = 0; i < 150000; i++)); do
    k=k$((i * 7919 % 30011))
    v="${t[$k]: -40}:$i"
    t[$k]=${v//1/one}
    n=$((n + ${#v}))
done
echo $n ${#t[@]}
