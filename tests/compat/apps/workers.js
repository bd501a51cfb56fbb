// Compresses and digests buffers on two workers and on libuv's thread pool.
const { createHash } = require("crypto");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const zlib = require("zlib");

async function work(seed) {
  const hash = createHash("sha256");
  for (let turn = 0; turn < 150; turn++) {
    const rows = Array.from({ length: 2000 }, (_, n) => ({ n, value: (n * seed) % (turn + 7) }));
    const packed = await promisify(zlib.gzip)(JSON.stringify(rows));
    hash.update(await promisify(zlib.gunzip)(packed));
  }
  return hash.digest("hex");
}

if (isMainThread) {
  const answers = [3, 5].map(
    (seed) => new Promise((done) => new Worker(__filename, { workerData: seed }).on("message", done)),
  );
  Promise.all(answers).then((digests) => console.log(digests.join("\n")));
} else {
  work(workerData).then((digest) => parentPort.postMessage(digest));
}
