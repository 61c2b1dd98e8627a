// The protocol of the virtual reader vpcd. Each message has a 16-bit length. A message of one byte is a control.
export const VPCD_PORT = 35963;
export const ASK_FOR_ATR = 4;

export const send = (socket, message) =>
  socket.write(Buffer.concat([Buffer.of(message.length >> 8, message.length), message]));

export function onMessage(socket, handle) {
  let pending = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 2 && pending.length >= 2 + pending.readUInt16BE()) {
      const message = pending.subarray(2, 2 + pending.readUInt16BE());
      pending = pending.subarray(2 + message.length);
      handle(message);
    }
  });
}
