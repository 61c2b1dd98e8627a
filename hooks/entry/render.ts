// Delivery's own steps from values to a target, so that `render` and `convert` show what would be delivered.
export { differencesOf, PEER_KINDS } from '../delivery/ownership.ts';
export { rewritten } from '../delivery/reshape.ts';
export { shapeOf } from '../delivery/shape.ts';
export type { SourceRead } from '../delivery/snapshot.ts';
export { bodyOf, type Target, TARGETS } from '../delivery/target.ts';
export { type ConfigMaps, dataOf } from '../delivery/values.ts';
export { type Piece, piecesOf } from '../template/pieces.ts';
