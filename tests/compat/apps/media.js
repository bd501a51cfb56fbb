// The body of a function for a page. It decodes sound and video, which Firefox does in processes of
// their own, and resolves to the numbers of samples and of frames.
async function decodeSound() {
  const samples = 8000;
  const header = new Uint32Array([
    0x46464952, 36 + samples, 0x45564157, 0x20746d66, 16, 0x10001, 8000, 8000, 0x80001, 0x61746164,
    samples,
  ]);
  const wave = await new Blob([header, new Uint8Array(samples)]).arrayBuffer();
  return (await new OfflineAudioContext(1, 1, 8000).decodeAudioData(wave)).length;
}

async function decodeVideo() {
  let frames = 0;
  const output = (frame) => (frames++, frame.close());
  const decoder = new VideoDecoder({ output, error() {} });
  const encoder = new VideoEncoder({ output: (chunk) => decoder.decode(chunk), error() {} });
  decoder.configure({ codec: "vp8" });
  encoder.configure({ codec: "vp8", width: 320, height: 240 });
  for (let timestamp = 0; timestamp < 30; timestamp++) {
    const pixels = new Uint8Array(320 * 240 * 1.5).fill(timestamp * 8);
    const frame = new VideoFrame(pixels, { format: "I420", codedWidth: 320, codedHeight: 240, timestamp });
    encoder.encode(frame);
    frame.close();
  }
  await encoder.flush();
  await decoder.flush();
  return frames;
}

return Promise.all([decodeSound(), decodeVideo()]);
