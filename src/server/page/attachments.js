// Files that go with a message: their kinds, their previews and their form in a request.

// A browser's strings end near 512 MiB, and base64 adds a third. The server has its own limit.
const MAX_FILE_MIB = 256;

// The endings are for formats that some browsers have no type for.
const KINDS = [
  { type: "image/", endings: /\.(tiff?|hei[cf]|avif|jxl)$/i, tag: "img", part: "image_url" },
  { type: "video/", endings: /\.(mkv|mov|avi|m4v|flv|wmv)$/i, tag: "video", part: "video_url" },
  { type: "audio/", endings: /\.(opus|flac|m4a|aac|wma)$/i, tag: "audio", part: "audio_url" },
  { type: "application/pdf", endings: /\.pdf$/i, part: "file" },
];

const fileNames = new WeakMap(); // Of the parts of requests.

function readDataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

class Attachment {
  #kind;
  #preview;

  // Throws if the file is of no use.
  constructor(file, onRemove) {
    this.#kind =
      KINDS.find((kind) => file.type.startsWith(kind.type)) ??
      KINDS.find((kind) => kind.endings.test(file.name));
    if (!this.#kind) throw new Error(`${file.name} is not a picture, a video, a recording or a PDF.`);
    if (file.size === 0) throw new Error(`${file.name} is empty.`);
    if (file.size > MAX_FILE_MIB * 2 ** 20) throw new Error(`${file.name} is over ${MAX_FILE_MIB} MiB.`);
    this.name = file.name;
    this.isSound = this.#kind.tag === "audio";
    this.url = readDataUrl(file); // Now, since the file may be gone by a later turn.

    this.node = document.getElementById("attachment").content.firstElementChild.cloneNode(true);
    this.node.querySelector("figcaption").textContent = file.name;
    const remove = this.node.querySelector("button");
    Object.assign(remove, { ariaLabel: `Remove ${file.name}`, onclick: () => onRemove(this) });
    if (this.#kind.tag) this.#showPreview(file);
  }

  // The server reads more formats than a browser shows. For those the name alone remains.
  #showPreview(file) {
    this.#preview = URL.createObjectURL(file);
    const properties = this.#kind.tag === "img" ? { alt: "" } : { controls: true, preload: "metadata" };
    const preview = element(this.#kind.tag, [], { ...properties, src: this.#preview });
    preview.onerror = () => preview.remove();
    this.node.prepend(preview);
  }

  async part() {
    const [type, url] = [this.#kind.part, await this.url];
    const part = { type, [type]: type === "file" ? { file_data: url, filename: this.name } : { url } };
    fileNames.set(part, this.name);
    return part;
  }

  discard() {
    URL.revokeObjectURL(this.#preview);
    this.node.remove();
  }
}

// Pictures before the text and sound after it, which is the order that the model expects.
async function messageContent(text, attachments) {
  if (attachments.length === 0) return text;
  const parts = (isSound) => attachments.filter((a) => a.isSound === isSound).map((a) => a.part());
  return Promise.all([...parts(false), ...(text ? [{ type: "text", text }] : []), ...parts(true)]);
}

// The server's errors give a part's place in the request, where a person knows the file's name.
function nameFiles(text, body) {
  const name = (place, message, part) => fileNames.get(body.messages[message]?.content[part]) ?? place;
  return text.replace(/messages\[(\d+)\]\.content\[(\d+)\]/g, name);
}
