// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// The sandbox's collection: as much of ERC-721 as a door needs, and anyone can mint.
contract TestNft {
    string public constant name = "Anteroom Sandbox Pass";
    string public constant symbol = "PASS";

    uint256 public totalSupply;
    mapping(uint256 => address) public ownerOf;
    mapping(address => uint256[]) private owned;

    event Transfer(address indexed from, address indexed to, uint256 indexed tokenId);

    function balanceOf(address owner) external view returns (uint256) {
        return owned[owner].length;
    }

    function mint(address to) external {
        give(address(0), to, ++totalSupply);
    }

    function transferAll(address to) external {
        uint256[] memory tokens = owned[msg.sender];
        delete owned[msg.sender];
        for (uint256 i = 0; i < tokens.length; i++) give(msg.sender, to, tokens[i]);
    }

    function give(address from, address to, uint256 tokenId) private {
        ownerOf[tokenId] = to;
        owned[to].push(tokenId);
        emit Transfer(from, to, tokenId);
    }
}
