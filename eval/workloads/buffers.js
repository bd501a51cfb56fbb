// Compresses, hashes and keeps short texts. Buffers and zlib's state come from malloc.
const crypto = require('crypto');
const zlib = require('zlib');

const digest = crypto.createHash('sha256');
const kept = new Array(2000);
for (let i = 0; i < 30000; i++) {
  const tags = Array.from({length: 5 + i % 60}, (_, j) => 't' + (i * j % 997));
  const packed = zlib.deflateSync(Buffer.from(JSON.stringify({id: i, tags})));
  kept[i * 7919 % kept.length] = Buffer.alloc(200 + i % 9000, packed);
  digest.update(crypto.createHash('md5').update(zlib.inflateSync(packed)).digest());
}
console.log(digest.digest('hex'));
