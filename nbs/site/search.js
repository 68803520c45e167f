// Quarto's search box asks Fuse.js for the whole query as one phrase, which a reader's
// own words seldom are. This stands in for Fuse, and ranks by words with MiniSearch.
(() => {
  const COMMON = new Set(
    ("a an and are be by can do does for from get how i if in is it me my need of on or " +
      "our should that the this to use want we what when which will with you your").split(" "),
  );
  const ENDINGS = /(?<=\w{3})(ing|ed|es|s|e|ly)$/;

  function stem(word) {
    const plain = word.toLowerCase().replace(/iz(?=[aei])/, "is").replace(/^labell/, "label");
    return COMMON.has(plain) ? null : plain.replace(/ies$/, "y").replace(ENDINGS, "");
  }

  window.Fuse = class {
    entries = [];
    index = new MiniSearch({
      fields: ["title", "section", "text", "words"],
      tokenize: (text) => text.split(/[^\p{L}\p{N}_]+/u),
      processTerm: stem,
    });

    add(entry) {
      this.index.add({ ...entry, id: this.entries.length });
      this.entries.push(entry);
    }

    search(query, { limit }) {
      const name = query.trim().replace(/^pbgd_lit\.|\(.*$/g, "").toLowerCase();
      const found = this.index.search(query, {
        boost: { title: 2, section: 2, words: 3 },
        boostDocument: (id) => this.entries[id].weight,
        prefix: (word, k, all) => k === all.length - 1 && word.length > 2,
        fuzzy: (word) => (word.length > 5 ? 1 : 0),
      });
      const named = this.entries.filter((entry) => entry.name?.toLowerCase() === name);
      const ranked = new Set([...named, ...found.map(({ id }) => this.entries[id])]);
      return [...ranked].slice(0, limit).map((item) => ({ item }));
    }
  };
})();
