// A game in TypeScript, which is checked against the installed package's types and then bundled.
import { Channel, RoomClient, type RoomEvent } from "drumfire";

function describe(event: RoomEvent): string | undefined {
  // @ts-expect-error Only a message has a sender.
  void event.from;
  if (event.type !== "message") return undefined;
  return `${String(event.from)} says ${new TextDecoder().decode(event.data)}`;
}

async function play(): Promise<void> {
  const room = await RoomClient.join("/", { name: "harbour", profile: "Ada" });
  await room.set("room", "map", "bay");
  const version: bigint | undefined = room.get("room", "map")?.version;
  room.send(room.me, Channel.ORDERED, `version ${String(version)}`);
  for await (const event of room) document.title = describe(event) ?? document.title;
  // @ts-expect-error There is no such target.
  room.send("everybody", Channel.ORDERED, "");
}

void play();
