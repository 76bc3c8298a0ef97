export { Channel, Client } from "./client.js";
export { DrumfireError } from "./error.js";
export { load } from "./load.js";
export { RoomClient } from "./room.js";
